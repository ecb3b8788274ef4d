BEGIN TRANSACTION;
CREATE TABLE beans_layout (
	name VARCHAR(255) NOT NULL, 
	version INTEGER NOT NULL, 
	layout TEXT NOT NULL, 
	PRIMARY KEY (name)
);
INSERT INTO "beans_layout" VALUES('product',1,'{"key": ["sku"], "families": {"sku": "text", "price": "decimal"}}');
INSERT INTO "beans_layout" VALUES('product_reviews',1,'{"key": [], "families": {"stars": "integer", "text": "text"}}');
CREATE TABLE "product" (
	"_key" VARCHAR(64) NOT NULL, 
	"sku" TEXT, 
	"price" TEXT, 
	PRIMARY KEY ("_key")
);
INSERT INTO "product" VALUES('0eb5b8d6f81bc677da8a08567cc4fa9a','a','1.10');
INSERT INTO "product" VALUES('a8950f05d3443e7921e7ec6fbe06c8fe','b','1.10');
CREATE TABLE "product_reviews" (
	"_parent" VARCHAR(64) NOT NULL, 
	"_position" INTEGER NOT NULL, 
	"stars" INTEGER, 
	"text" TEXT, 
	PRIMARY KEY ("_parent", "_position")
);
INSERT INTO "product_reviews" VALUES('0eb5b8d6f81bc677da8a08567cc4fa9a',0,5,'ok');
INSERT INTO "product_reviews" VALUES('a8950f05d3443e7921e7ec6fbe06c8fe',0,5,'ok');
COMMIT;
