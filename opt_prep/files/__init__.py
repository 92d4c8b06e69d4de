"""Files wherever they are stored, and the formats of the tables in them.

Storage: `locations` spells paths and URLs, `backends`, `remote` and `web` reach them, `access` and `content`
read inputs, and `writing` and `folder` write outputs. Tables: `formats` opens a file as a `table.Table`,
`values` converts its cells, and `row_writer` writes rows out.
"""
