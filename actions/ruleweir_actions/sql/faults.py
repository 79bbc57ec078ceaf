"""What a database's error means: one bad row, an outage, or a fault that needs a person."""

from sqlalchemy import exc

# The starts of SQLSTATEs. Class 54 includes a key that is too long for its index, 428C9 is a value
# for a generated column, and 45000 and P0001 are a trigger's refusal.
_ABOUT_A_ROW = ("22", "23", "44", "54", "428C9", "45000", "P0001")
_READ_ONLY = "25006"
_TRANSIENT = ("08", "25P03", _READ_ONLY, "40", "53", "55006", "55P03", "57", "58", "HV")
# PostgreSQL's drivers give no SQLSTATE for a failure to connect.
_REFUSALS = ("authentication failed", "does not exist", "no pg_hba.conf entry")
_SQLITE_REFUSALS = ("SQLITE_ERROR", "SQLITE_READONLY")

# MySQL and MariaDB give most errors the SQLSTATE HY000, so their own numbers decide.
_MYSQL_ABOUT_A_ROW = {1265, 1292, 1364, 1366, 1367, 1416, 1644, 1906, 3105, 3140, 3819, 4025}
_MYSQL_READ_ONLY = {1290, 1792, 1836}
# A deadlock rolls back the savepoints too, and then shows as 1305.
_MYSQL_TRANSIENT = {1021, 1040, 1047, 1053, 1114, 1203, 1205, 1213, 1226, 1305, 1317, 1927, 1969}
_MYSQL_TRANSIENT |= {2002, 2003, 2005, 2006, 2013, *_MYSQL_READ_ONLY}


def is_about_a_row(error: exc.DBAPIError) -> bool:
    return (
        isinstance(error, exc.IntegrityError | exc.DataError)
        or _state(error).startswith(_ABOUT_A_ROW)
        or _mysql_number(error) in _MYSQL_ABOUT_A_ROW
    )


def is_read_only(error: exc.DBAPIError) -> bool:
    """The server is a standby, as the old primary is after a failover."""
    return _state(error) == _READ_ONLY or _mysql_number(error) in _MYSQL_READ_ONLY


def is_outage(error: exc.DBAPIError) -> bool:
    """Drivers also raise OperationalError for faults that no waiting will cure."""
    if error.connection_invalidated:
        return True
    if number := _mysql_number(error):
        return number in _MYSQL_TRANSIENT
    if state := _state(error):
        return state.startswith(_TRANSIENT)
    return (
        isinstance(error, exc.OperationalError | exc.InterfaceError)
        and not getattr(error.orig, "sqlite_errorname", "").startswith(_SQLITE_REFUSALS)
        and not any(words in first_line(error) for words in _REFUSALS)
    )


def first_line(error: Exception) -> str:
    return str(getattr(error, "orig", error)).strip().partition("\n")[0]


def _state(error: exc.DBAPIError) -> str:
    return getattr(error.orig, "sqlstate", None) or ""


def _mysql_number(error: exc.DBAPIError) -> int | None:
    """PyMySQL and mysqlclient give it as the first argument, and the connectors as `errno`."""
    cause = error.orig
    if not type(cause).__module__.lower().startswith(("pymysql", "mysql", "mariadb")):
        return None
    number = getattr(cause, "errno", None) or next(iter(getattr(cause, "args", ())), None)
    return number if isinstance(number, int) else None
