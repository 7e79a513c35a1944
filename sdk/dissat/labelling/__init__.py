"""Labels what users say with types of dissatisfaction."""
