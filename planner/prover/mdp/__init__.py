"""The cheapest safe plan: the game as a Markov decision process (MDP), solved by value iteration."""
