BEGIN;
INSERT INTO accounts VALUES ('shop', 0), ('customer', 10);
CALL transfer('customer', 'shop', 3);
DO $$
BEGIN
  ASSERT (SELECT balance FROM accounts WHERE name = 'customer') = 7, 'the payer was not charged';
  ASSERT (SELECT balance FROM accounts WHERE name = 'shop') = 3, 'the payee was not paid';
END $$;
ROLLBACK;
