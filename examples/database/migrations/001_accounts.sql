CREATE TABLE accounts (
  name    text PRIMARY KEY,
  balance integer NOT NULL CONSTRAINT no_overdraft CHECK (balance >= 0)
);
