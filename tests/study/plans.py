"""Plans for tests that need no Ray."""

from rayimb.config.settings import IN_MEMORY_SOURCE
from rayimb.dataset_loading import load_dataset
from rayimb.study.parts import parse_settings, resolve_parts
from rayimb.study.plan import create_plan
from rayimb.study.run_data import create_run_data
from tests.examples import make_clinic_frame


def make_plan(settings_class, frame=None, test_frame=None, **values):
    if test_frame is not None:
        values["test_data"] = IN_MEMORY_SOURCE
    settings, objects = parse_settings(settings_class, {"target": "outcome", **values})
    dataset = load_dataset(make_clinic_frame() if frame is None else frame, settings.read_options)
    return create_plan(
        create_run_data(dataset, test_frame, settings), settings, resolve_parts(settings, objects)
    )
