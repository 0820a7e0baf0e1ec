"""Every check that a user may overrule with `accept:`. docs/checks.md is made from this package."""
