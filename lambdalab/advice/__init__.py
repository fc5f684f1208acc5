"""Whether a scenario copes, why not, and what to change. Every command asks the same code.

An `experiment` simulates variants of a scenario, as its `workload` lays them out, and gives a `sample` of each. The
`judge` holds a sample to an `objective`. The searches try `parameters` on that judge: `causes`, `plan`, `unknowns`,
`headroom` and `sizing`. An `assessment` keeps their answers for one scenario, and `findings` put those into words.

To save time, a search simulates only the `parts` of a scenario that matter to it, and heavy traffic only briefly. It
then confirms its answer on full runs of the whole.
"""
