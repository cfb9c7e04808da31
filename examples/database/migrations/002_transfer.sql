CREATE PROCEDURE transfer(payer text, payee text, amount integer) LANGUAGE sql AS $$
  UPDATE accounts SET balance = balance - amount WHERE name = payer;
  UPDATE accounts SET balance = balance + amount WHERE name = payee;
$$;
