require_relative "config/environment"

captions = (1..100).map(&:to_s)
ids = Photo.insert_all(captions.map { |caption| { caption: caption } }).rows.flatten
raise "insert_all returned #{ids}" unless Photo.find(ids).map(&:caption) == captions

posted = Photo.create!(caption: "Sunrise").to_json
raise "no photo is #{posted}" unless Photo.find(JSON.parse(posted)["id"]).caption == "Sunrise"
puts posted
