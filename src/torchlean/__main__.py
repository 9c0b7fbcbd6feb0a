from torchlean.cli._main import main

main()
