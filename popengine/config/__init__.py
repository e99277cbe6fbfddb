"""The settings of a run, checked as far as they can be without opening any data.

Keys are the Python keywords. The one difference from Python is that a length or a mass must name its unit.
"""
