"""Reading orders: somebody is to read a meter."""
