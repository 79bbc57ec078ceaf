-- One row for each line of an order. A product that the list lacks has no amount.
SELECT event_id, shop, "at", customer, line.sku, line.qty,
       (line.qty * price::DECIMAL(12, 2))::DECIMAL(12, 2) AS amount
FROM records, unnest(lines) AS t(line)
LEFT JOIN products ON products.sku = line.sku
