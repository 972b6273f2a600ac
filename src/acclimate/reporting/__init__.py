"""All prose for users: terminal text, the HTML report and the model card.

A `describe_` function returns sentences for any interface to lay out. A `format_` function returns finished text.
"""
