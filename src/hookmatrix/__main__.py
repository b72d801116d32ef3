from hookmatrix.cli import main

raise SystemExit(main())
