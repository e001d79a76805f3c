from luma_runtime._cli.main import main

if __name__ == "__main__":
    main()
