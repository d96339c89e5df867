from rayimb.cli import main

main(prog_name="rayimb")
