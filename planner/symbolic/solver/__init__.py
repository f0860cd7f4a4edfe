"""Decision procedures: the SMT layer over z3, binary decision diagrams (BDDs), and their time budget."""
