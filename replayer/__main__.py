from replayer.cli import main

raise SystemExit(main())
