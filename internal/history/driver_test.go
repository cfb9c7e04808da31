package history_test

import _ "modernc.org/sqlite"
