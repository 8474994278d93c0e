"""`--anonymize`: personal details are replaced by made-up ones before a text is counted or learnt.

`patterns` finds the details that have a form, and `names` those that only a model can tell. `inventing` makes up others
of the same kind, and `anonymizer` puts those in their place.
"""
