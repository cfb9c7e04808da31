package fresh_test

import _ "modernc.org/sqlite"
