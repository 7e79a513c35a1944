from dissat.cli import main

raise SystemExit(main())
