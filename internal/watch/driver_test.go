package watch_test

import _ "modernc.org/sqlite"
