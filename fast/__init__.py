"""Tuned machinery under the core. The equations that it serves are in the root modules.

networks, target            a population of DQNs: its passes, and its target network
replay, tensors             its memory, and its inputs
exact                       a table's returns from every start at once
pairs, starts               NMDS: all pairs of many configurations; the search over starts
chains, transport           PSM: sparse Markov chains; optimal transport between many pairs
normal_equations            the law's least squares
"""
