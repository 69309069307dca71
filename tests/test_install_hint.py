"""The `pip install` hint for a missing optional module."""

import pytest

from ann_exp.errors import format_install_hint


@pytest.mark.parametrize(
    ("module", "arguments"),
    [
        ("google.cloud", '"google-cloud-storage"'),
        ("google.cloud.storage", '"google-cloud-storage"'),
        ("azure", '"azure-storage-blob" "azure-identity"'),
        ("azure.identity", '"azure-identity"'),
        ("botocore", '"boto3"'),
        ("pymysql", '"pymysql"'),
    ],
)
def test_hint_names_distribution_of_missing_module(module, arguments):
    assert format_install_hint(ModuleNotFoundError(name=module)).endswith(
        f"pip install {arguments}"
    )
