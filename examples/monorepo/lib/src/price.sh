# price prints a number of cents as a price.
price() { printf '%d.%02d' $(($1 / 100)) $(($1 % 100)); }
