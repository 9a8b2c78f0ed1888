import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi.checks import positive_data_acceptance

from tests.engine.serving import serving
from tests.engine.toys import Swapper


@pytest.fixture
def base(oracle, tmp_path):
    with serving(oracle.url, tmp_path, generator=Swapper()) as (_, address):
        yield address


def test_the_service_keeps_to_its_schema(base):
    schema = schemathesis.openapi.from_url(f"{base}/openapi.json")
    modes = list(schemathesis.GenerationMode)
    operations = [found.ok() for found in schema.get_all_operations()]
    bodies = [o.as_strategy(generation_mode=mode) for o in operations if o.body for mode in modes]

    @settings(
        max_examples=40,
        derandomize=True,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(st.one_of(*bodies, *(o.as_strategy() for o in operations if not o.body)))
    def conforms(case):
        # A label is valid only if the oracle has it, which the schema can't say.
        case.call_and_validate(excluded_checks=[positive_data_acceptance])

    assert len(operations) == 6
    conforms()
