"""`ablate`: what each section of a skill adds."""
