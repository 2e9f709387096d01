"""`make soak`: real drivers under seeded faults, with every reply and commit checked."""
