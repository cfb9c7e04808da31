DO $$
BEGIN
  INSERT INTO accounts VALUES ('overdrawn', -1);
  RAISE 'a negative balance was accepted';
EXCEPTION WHEN check_violation THEN
  NULL;
END $$;
