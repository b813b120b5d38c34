"""Teams: a lead, whose tasks are child runs, and what its members tell each other."""
