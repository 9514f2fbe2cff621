"""Choose the back end that is likely to be fastest. Every choice gives the same answers.

`plan` decides between the back ends, and `scans` between the forms of a scan. Both run `trials`: a few
searches whose work is counted. `estimates` turns the counts into nanoseconds. Nothing is timed, so the same
rows get the same plan every time.
"""
