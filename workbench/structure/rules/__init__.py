"""The rule language: token matchers, rules, their syntax, and matching. See docs/rules.md."""
