#pragma once

#include "inr/v1/model.pb.h"
#include "inr/v1/signal.pb.h"

#include "server/storage/blob_store.h"
#include "server/storage/blobs.h"
#include "server/storage/catalog.h"
#include "server/storage/database.h"

namespace inr {

// What the service keeps, on any database and blob store. Both must outlive it.
struct Store {
  Store(Database& database, BlobStore& blob_store)
      : database(database), blobs(database, blob_store), signals(database, blobs), models(database, blobs) {}

  Database& database;
  Blobs blobs;
  Catalog<v1::Signal> signals;
  Catalog<v1::Model> models;
};

}  // namespace inr
