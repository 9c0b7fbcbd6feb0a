from torchlean.cli import main

main()
