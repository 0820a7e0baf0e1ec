"""All checks by name, and the page of the docs that lists them. `make generated` writes it."""

from firnline.core.checks import commands, datasets, dependencies, training, windows
from firnline.core.checks.check import Check

TOPICS = {
    title: [value for value in vars(module).values() if isinstance(value, Check)]
    for title, module in {
        "Datasets": datasets,
        "Windows and models": windows,
        "Sweeps and commands": commands,
        "Training": training,
        "Dependencies": dependencies,
    }.items()
}
CHECKS = {check.name: check for checks in TOPICS.values() for check in checks}

_INTRODUCTION = """\
# Checks

<!-- `make generated` writes this page from firnline/core/checks. -->

Where Firnline has reason to think a result wrong, it stops as early as it can and keeps the
finished work. The refusal says what it saw and how to mend that. A warning is only for what
leaves the result right.

If you know better, give the entry the name that the refusal ends with:

```yaml
windows:
  by_member: {dataset: era5, length: 3, accept: [dependent-members]}
```

Any entry takes `accept`. It is no part of a key, so the stopped job goes on from its finished
work. The manifest lists what was `accepted`, and so do the manifests of all that is made from it.
`firnline results`, the report and an export show it. What can only be wrong has no name, and
cannot be accepted.
"""


def docs_page() -> str:
    lines = [_INTRODUCTION]
    for title, checks in TOPICS.items():
        lines += [f"## {title}", "", "| name | it refuses | accept it if |", "|---|---|---|"]
        lines += [f"| `{each.name}` | {each.refuses} | {each.accept_if} |" for each in checks]
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(docs_page(), end="")
