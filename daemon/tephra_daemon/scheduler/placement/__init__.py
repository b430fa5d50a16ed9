"""Finding a node for one task, with numpy columns that all pods of one shape share.

A *view* is every node's fit and score for a shape. A *fit* adds the rules about other pods, for one *class* of tasks
that can take each other's place. A node's *slots* are how many more pods of a shape it can take.
"""
