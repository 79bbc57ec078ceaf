"""The parameters that every action which writes files takes."""

import re
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, Field, PlainValidator, WithJsonSchema

from ruleweir.action import ActionSettings, RulePath
from ruleweir.language.fields import PositiveDuration, Templated
from ruleweir.language.rule_model import fault, shown
from ruleweir.language.templates import Template
from ruleweir_actions.storage import naming
from ruleweir_actions.storage.location import Location


def checked_url(url: str) -> str:
    if found := re.search(r"\$?\{[^{}/]*\}", url):
        raise ValueError(
            f"{shown(found[0])} would be taken as a directory's name. For a variable write "
            '${env:NAME}. For a date or a field, use "partitionBy" or "fileName".'
        )
    Location.parse(url)
    return url


class FileSettings(ActionSettings):
    verbatim: ClassVar = frozenset({"dataset", "schema", "partitionBy"})
    synonyms: ClassVar = {"url": "hdfsURL", "hadoopUserName": "hadoop_user_name"}

    url: Annotated[str, AfterValidator(checked_url)] = Field(
        alias="hdfsURL",
        description="The directory, as a path or an hdfs://, webhdfs://, swebhdfs:// or s3:// URL.",
    )
    user: str = Field(
        "", alias="hadoop_user_name", description="The user that writes and owns the files on HDFS."
    )
    file_name: Annotated[
        Templated, PlainValidator(naming.name_template), WithJsonSchema({"type": "string"})
    ] = Field(
        Template("{rule}_{epoc}"),
        description="A template for each file's name, without its extension. A table refuses it.",
    )
    dataset: str = Field(
        "",
        description="The name by which triggers know the dataset. The default is the rule's name.",
    )
    io_timeout: PositiveDuration = Field(
        30_000, description="The longest that one call to the file system may take."
    )
    hadoop_conf_dir: RulePath | None = Field(
        None,
        description="The directory of Hadoop's XML files. The default is HADOOP_CONF_DIR.",
    )
    kerberos_principal: str = Field(
        "", description="The Kerberos principal for hdfs://. The default is the ticket cache's."
    )
    kerberos_keytab: RulePath | None = Field(None, description="The keytab of that principal.")
    ca_file: RulePath | None = Field(
        None, description="The certificates to trust, for swebhdfs:// and s3://."
    )
    s3_endpoint: str = Field(
        "",
        alias="s3Endpoint",
        description="The URL of an S3 server other than AWS, such as http://localhost:9000.",
    )
    s3_region: str = Field(
        "", alias="s3Region", description="The S3 region. The default is the AWS SDK's."
    )

    def contradictions(self) -> list[Any]:
        """A security setting that is ignored would be worse than one that is refused."""
        scheme = Location.parse(self.url).scheme
        only_for = {
            "hadoopConfDir": (self.hadoop_conf_dir, ("hdfs", "webhdfs", "swebhdfs")),
            "kerberosPrincipal": (self.kerberos_principal, ("hdfs",)),
            "kerberosKeytab": (self.kerberos_keytab, ("hdfs",)),
            "caFile": (self.ca_file, ("swebhdfs", "s3")),
            "s3Endpoint": (self.s3_endpoint, ("s3",)),
            "s3Region": (self.s3_region, ("s3",)),
        }
        misplaced = [
            fault((key,), f"this is only for {schemes[0]}:// URLs. Remove it.")
            for key, (given, schemes) in only_for.items()
            if given and self.url and scheme not in schemes
        ]
        return misplaced or self._kerberos_contradictions()

    def _kerberos_contradictions(self) -> list[Any]:
        if self.kerberos_keytab and not self.kerberos_principal:
            text = 'a keytab needs "kerberosPrincipal". `klist -k` lists those that it holds.'
            return [fault(("kerberosKeytab",), text)]
        owner = re.split("[/@]", self.kerberos_principal)[0]
        if owner and self.user not in ("", owner):
            text = f"under Kerberos the files belong to the principal, {shown(owner)}. Remove this."
            return [fault(("hadoop_user_name",), text)]
        return []
