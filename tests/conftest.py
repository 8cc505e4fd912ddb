import os

import pytest

from tests.support import CORPUS

# These keep SDKs from dialling metadata services and price lists.
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true", LITELLM_LOCAL_MODEL_COST_MAP="True")


@pytest.fixture
def corpus():
    if not CORPUS.is_dir():
        pytest.skip("the corpus of real recordings is not beside the checkout")
    return CORPUS
