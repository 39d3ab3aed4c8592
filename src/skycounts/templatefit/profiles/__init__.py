"""The likelihood of one source's flux or position, with the rest of the model refitted or held."""
