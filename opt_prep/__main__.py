from opt_prep.cli.start import run

if __name__ == "__main__":
    run()
