"""The types that all layers share: tasks, task types, models, decision rules, random streams and splits."""
