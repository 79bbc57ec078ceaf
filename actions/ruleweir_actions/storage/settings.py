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
        description="The directory: hdfs://, webhdfs://, swebhdfs://, s3:// or a path.",
    )
    user: str = Field("", alias="hadoop_user_name", description="The owner of the files on HDFS.")
    file_name: Annotated[
        Templated, PlainValidator(naming.name_template), WithJsonSchema({"type": "string"})
    ] = Field(Template("{rule}_{epoc}"), description="Name of each file, without its extension.")
    dataset: str = Field("", description="The name that triggers use. The default is the rule's.")
    io_timeout: PositiveDuration = Field(
        30_000, description="The longest that one call to the file system may take."
    )
    hadoop_conf_dir: RulePath | None = Field(
        None,
        description="For HDFS: where Hadoop's XML files are. Default: HADOOP_CONF_DIR.",
    )
    kerberos_principal: str = Field("", description="For hdfs://. Default: the ticket cache's.")
    kerberos_keytab: RulePath | None = Field(None, description="For hdfs://, with the principal.")
    ca_file: RulePath | None = Field(None, description="For swebhdfs:// and s3://: whom to trust.")
    s3_endpoint: str = Field(
        "",
        alias="s3Endpoint",
        description="For a store other than AWS, such as http://localhost:9000.",
    )
    s3_region: str = Field("", alias="s3Region", description="Default: the AWS SDK's.")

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
