from opt_prep.cli.main import run

if __name__ == "__main__":
    run()
