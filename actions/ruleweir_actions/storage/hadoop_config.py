"""A cluster's settings, read from `core-site.xml` and `hdfs-site.xml` as Hadoop reads them."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

UMASK = "fs.permissions.umask-mode"
_XINCLUDE = "http://www.w3.org/2001/XInclude "
_MOST_SUBSTITUTIONS = 20
_VARIABLE = re.compile(r"\$\{(?:env\.(\w+)(?::?-([^}$]*))?|([^}$ ]+))\}")


class HadoopSetupError(Exception):
    """A fault in how the cluster is described. Its text says how to fix it."""


def read_config(directory: str | Path | None) -> dict[str, str]:
    """The settings in that directory, or else in the one that the environment names, if any."""
    if directory and not os.path.isdir(directory):
        raise HadoopSetupError(f'{directory} is not a directory. Correct "hadoopConfDir".')
    home = os.environ.get("HADOOP_HOME")
    directory = directory or os.environ.get("HADOOP_CONF_DIR") or (home and f"{home}/etc/hadoop")
    files = [Path(directory, f"{part}-site.xml") for part in ("core", "hdfs")] if directory else []
    settings, final = dict[str, str](), set[str]()
    for file in filter(os.path.lexists, files):
        for element in _properties(_parse(file), (file,)):
            name, value = _field(element, "name"), _field(element, "value")
            if value and name not in final:
                settings[name] = value
            if _field(element, "final") == "true":
                final.add(name)
    return {name: _substituted(value, settings) for name, value in settings.items()}


def umask_of(config: Mapping[str, str]) -> int:
    """The umask, which Hadoop takes as an octal number or as the permissions to allow."""
    text = config.get(UMASK, "022")
    if re.fullmatch(r"0?[0-7]{1,3}", text):
        return int(text, 8)
    allowed = 0
    for clause in text.split(","):
        if not (parts := re.fullmatch(r"\s*([ugoa]*)([=+-])([rwx]*)\s*", clause)):
            raise HadoopSetupError(
                f'{UMASK} is "{text}". Write it like 027, or like u=rwx,g=rx,o= in core-site.xml.'
            )
        classes = sum(0o700 >> 3 * "ugo".index(one) for one in set(parts[1]) - {"a"})
        classes = 0o777 if "a" in parts[1] else classes or 0o777
        bits = classes & sum(0o444 >> "rwx".index(one) for one in set(parts[3]))
        kept = allowed & ~classes if parts[2] == "=" else allowed
        allowed = kept & ~bits if parts[2] == "-" else kept | bits
    return 0o777 & ~allowed


def _properties(parent: Element, files: tuple[Path, ...]) -> Iterator[Element]:
    """The properties below an element, in order. `files` is the chain of includes that led here."""
    for element in parent:
        if element.tag == "property":
            yield element
        elif element.tag == "configuration":
            yield from _properties(element, files)
        elif element.tag == f"{_XINCLUDE}include":
            included = _beside(files[-1], element.get("href", ""))
            fallback = next((one for one in element if one.tag == f"{_XINCLUDE}fallback"), None)
            if included in files:
                raise HadoopSetupError(f"{included} includes itself. Remove that include.")
            if fallback is not None and not os.path.isfile(included):
                yield from _properties(fallback, files)
            else:
                yield from _properties(_parse(included), (*files, included))


def _parse(file: Path) -> Element:
    """An element that holds the file's root. ElementTree's own parser refuses external entities."""
    tree, parser = TreeBuilder(), expat.ParserCreate(namespace_separator=" ")
    parser.StartElementHandler, parser.EndElementHandler = tree.start, tree.end
    parser.CharacterDataHandler = tree.data

    def read_entity(context: str, _base: str | None, name: str | None, _public: str | None) -> int:
        text = _beside(file, name or "").read_bytes()
        return parser.ExternalEntityParserCreate(context).Parse(text, True)

    parser.ExternalEntityRefHandler = read_entity
    tree.start("file", {})
    try:
        parser.Parse(file.read_bytes(), True)
    except OSError as error:
        raise HadoopSetupError(
            f"{error.filename} cannot be read: {error.strerror}. Hadoop's settings need that file."
        ) from None
    except expat.ExpatError as error:
        raise HadoopSetupError(f"{file} is not valid XML: {error}. Correct it.") from None
    return tree.end("file")


def _beside(file: Path, reference: str) -> Path:
    return Path(os.path.normpath(file.parent / re.sub(r"^file:(//)?", "", reference)))


def _field(element: Element, name: str) -> str:
    return (element.findtext(name) or element.get(name, "")).strip()


def _substituted(value: str, settings: Mapping[str, str]) -> str:
    """The value with `${other.setting}` and `${env.NAME:-default}` filled in, where known."""
    for _ in range(_MOST_SUBSTITUTIONS):
        for found in _VARIABLE.finditer(value):
            known = (os.environ.get(found[1]) or found[2]) if found[1] else settings.get(found[3])
            if known is not None:
                value = value.replace(found[0], known, 1)
                break
    return value
