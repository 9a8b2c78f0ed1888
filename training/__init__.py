"""How the paraphraser's weights are made, from model-written data. No user has to run this."""
