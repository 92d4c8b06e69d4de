from opt_prep.commands.start import run

if __name__ == "__main__":
    run()
