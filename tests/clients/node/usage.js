import assert from "node:assert/strict";
import { getPhoto, pool, postPhoto } from "./photos.js";

const { rows } = await pool.query("SELECT to_json(2592252466151482347) AS rounded");
assert.equal(BigInt(rows[0].rounded), 2592252466151482368n);

await pool.query("INSERT INTO photos VALUES (2592252466151482347, 'Known')");
assert.equal(await getPhoto('{"id": "2592252466151482347"}'), '{"id":"2592252466151482347","caption":"Known"}');
await assert.rejects(getPhoto('{"id": 2592252466151482347}'), TypeError);

const posted = await postPhoto("Sunrise");
assert.equal(await getPhoto(posted), posted);
console.log(posted);
await pool.end();
