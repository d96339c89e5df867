"""An example search whose method and metric are user-defined, and whose trials have no epochs."""

from dataclasses import replace

from rayimb.config.traits import MetricTraits
from rayimb.storage.manifest import PartInfo
from rayimb.storage.records import TrialRecord
from tests.runs import add_evaluations, make_trial_records, open_example_run

CUSTOM_METHOD = "near/<i>miss"
CUSTOM_METRIC = "total cost"


def create_custom_search_run(path):
    """Write an interrupted search in which trial 0 has the lowest score, which is the best."""
    with open_example_run(path, "tune", methods=[CUSTOM_METHOD], trials=6) as writer:
        for method in ("none", CUSTOM_METHOD):
            add_evaluations(writer, method, 1.8)
        for record in writer.state.get_evaluations():
            writer.append_record(
                replace(record, scores={**record.scores, CUSTOM_METRIC: 20.0 + record.key.fold})
            )
        traits = MetricTraits(greater_is_better=False)
        writer.update_manifest(metric=PartInfo(CUSTOM_METRIC, traits, is_custom=True, description="Cost()"))
        started_at = writer.state.starts[0].timestamp
        for index in range(3):
            # The names `method` and `search` collide with columns of the trial table.
            params = {"C": index + 1, "method": "exact", "search": "ball_tree"}
            writer.append_record(
                TrialRecord(trial_index=index, search_index=0, method=CUSTOM_METHOD, params=params)
            )
            *_, rung = make_trial_records(0, started_at + index)
            writer.append_record(
                replace(rung, trial_index=index, rung_index=0, epochs=None, score=10.0 + index)
            )
