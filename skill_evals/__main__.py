from skill_evals.cli import main

main()
