"""What Hadoop's errors mean, whichever client brings them."""

import re

from ruleweir.action import NeedsAttention, Unavailable
from ruleweir_actions.storage.hadoop_config import HadoopSetupError

_FIXES = {
    "AccessControlException": 'Let that user write there, or change "hadoop_user_name".',
    "AuthorizationException": "Check the cluster's rules for that user.",
    "SecurityException": "Check that the cluster accepts that user.",
    "SASL": "Check the Kerberos ticket.",
    "SaslException": "Check that the clocks agree, and that the cluster trusts this realm.",
    "Failed to load libgssapi": "Install Kerberos' library, which Debian calls libgssapi-krb5-2.",
    "QuotaExceededException": "Free some space, or raise the directory's quota.",
    "MaxDirectoryItemsExceededException": "Move some files out of the directory.",
    "PathComponentTooLongException": "Shorten the name.",
    "InvalidPathException": "Correct the path.",
    "IllegalArgumentException": "Correct the path or the user's name.",
    "ParentNotDirectoryException": "Part of the path is a file. Choose another directory.",
    "is not a directory": "Part of the path is a file. Choose another directory.",
}
_KERBEROS_FIXES = {
    "Server .*not found": "Check the NameNode's principal, and its realm in krb5.conf.",
    "Clock skew": "Set this machine's clock.",
    "Cannot find KDC|default realm": "Check krb5.conf, or name it in KRB5_CONFIG.",
}
# A DataNode that has just started refuses tokens until a NameNode has sent it the keys.
_TRANSIENT = re.compile("Can't re-compute|[Tt]oken .*is expired")
_NO_KDC = re.compile("Cannot contact any KDC|Cannot resolve|Resource temporarily unavailable")
# What hdfs-native puts around the NameNode's words: Rust's quoting, and the Java class.
_WRAPPING = re.compile(r'^\w+: (\w*RPCError\("[\w.$]+", |\w+\()"|"\)$|\\(?=")')
# What it puts before Kerberos' words: the status codes, and GSSAPI's general text for them.
_KERBEROS = re.compile(r'GSSAPIError\(.*?\}, \d+, "(?:[^:]*: )?(.*?)(?:"\))?$')


def classify_error(where: str, text: str, *, has_keytab: bool = False) -> Exception:
    """Anything but a known refusal is an outage: safe mode, a standby, no DataNode, a restart."""
    line = re.split(r"\n|\\n", text)[0][:800]  # The rest is a Java stack trace.
    if line.startswith(own := f"{HadoopSetupError.__name__}: "):
        return NeedsAttention(f"{where}: {line.removeprefix(own)}")
    if found := _KERBEROS.search(line):
        return _classify_kerberos(where, found[1].replace('\\"', '"'), has_keytab)
    summary = f"{where}: {_WRAPPING.sub('', line)}".rstrip(". ")
    if line.startswith("gaierror"):
        return Unavailable(f'{summary}. If that is a name service, set "hadoopConfDir".')
    for marker, fix in _FIXES.items():
        if marker in line and not _TRANSIENT.search(line):
            return NeedsAttention(f"{summary}. {fix}")
    return Unavailable(summary)


def is_expired_ticket(text: str) -> bool:
    return bool(re.search("(Ticket|credential has) expired", text))


def _classify_kerberos(where: str, reason: str, has_keytab: bool) -> NeedsAttention | Unavailable:
    if has_keytab and reason.startswith("No credentials cache"):
        reason = "the keytab gave no ticket"
    summary = f"{where}: Kerberos failed: {reason}".rstrip(". ")
    # With a keytab, the next attempt asks for a new ticket and learns why none was given.
    if _NO_KDC.search(reason) or (has_keytab and is_expired_ticket(reason)):
        return Unavailable(summary)
    for pattern, fix in _KERBEROS_FIXES.items():
        if re.search(pattern, reason):
            return NeedsAttention(f"{summary}. {fix}")
    if has_keytab:
        return NeedsAttention(
            f'{summary}. Check that "kerberosKeytab" can be read and holds the current key of '
            '"kerberosPrincipal".'
        )
    return NeedsAttention(f'{summary}. Run kinit, or set "kerberosPrincipal" and "kerberosKeytab".')
