"""A run's TensorBoard files, as TensorBoard's own reader sees them. It checks every checksum."""

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def scalars(run):
    """By trial and tag, the steps and values."""
    found = {}
    for folder in sorted(run.glob("tensorboard/*")):
        events = EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()
        found[folder.name] = {
            tag: [(each.step, each.value) for each in events.Scalars(tag)]
            for tag in events.Tags()["scalars"]
        }
    return found
